"""The labels and their states, in the order of PromptMRG's annotation files."""

LABELS = (
    "enlarged cardiomediastinum",
    "cardiomegaly",
    "lung opacity",
    "lung lesion",
    "edema",
    "consolidation",
    "pneumonia",
    "atelectasis",
    "pneumothorax",
    "pleural effusion",
    "pleural other",
    "fracture",
    "support devices",
    "no finding",
    "aorta abnormal",
    "bone/spine abnormal",
    "hemidiaphragm abnormal",
    "lung volume abnormal",
)
CHEXPERT_LABELS = LABELS[:14]

STATES = ("blank", "positive", "negative", "uncertain")
BLANK, POSITIVE, NEGATIVE, UNCERTAIN = range(4)
# In place of a state, where a labeler does not know the label at all.
UNLABELLED = -1
