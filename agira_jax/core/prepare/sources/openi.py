"""Indiana University's chest X-rays, as NLM Open-i publishes them or as Kaggle does."""

import re
from pathlib import Path

import pandas as pd

from agira_jax.core.console import say
from agira_jax.core.errors import UserError
from agira_jax.core.files.archives import documents, unpack_images
from agira_jax.core.files.finding import IMAGE_SUFFIXES, find_named, stem_of, walk_files
from agira_jax.core.prepare.listing import Listing, PrepareOptions
from agira_jax.core.prepare.sources.r2gen import read_annotation
from agira_jax.core.tables.reading import read_table

# A finding is present where one of the publisher's MeSH tags starts with this text.
FINDINGS = {
    "cardiomegaly": "Cardiomegaly",
    "pleural effusion": "Pleural Effusion",
    "atelectasis": "Pulmonary Atelectasis",
    "opacity": "Opacity",
    "low lung volumes": "Lung/hypoinflation",
}


def list_images(path: Path, options: PrepareOptions, scratch: Path) -> Listing:
    """Lists the images of either form. A folder that holds both is read in Kaggle's."""
    folder = path if path.is_dir() else path.parent
    reports = options.reports or (path if path.is_file() else _find_reports(folder))
    projections = options.projections
    if ".csv" in reports.suffixes:
        projections = projections or find_named(folder, "indiana_projections.csv*")
        if projections is None:
            raise UserError(f"{folder} holds no indiana_projections.csv; give --projections=FILE")
        table = read_table(reports, ["uid", "mesh", "findings", "impression"])
        kept = ["uid", "tags", "findings", "impression", "indication"]
        studies = table.rename(columns={"mesh": "tags"}).filter(kept)
        rows = _read_projections(projections).merge(studies.drop_duplicates("uid"), "left", "uid")
    else:
        rows = _read_xml(reports)
        if projections:
            # The table's order decides which of a study's frontal images is its first.
            views = _read_projections(projections).drop_duplicates("key").reset_index(names="order")
            rows = rows.merge(views[["key", "projection", "order"]], "left", "key")
            rows = rows.sort_values("order", kind="stable").drop(columns="order")
    rows = rows.reset_index(drop=True).fillna("")
    rows["file"] = _find_files(rows, options.images or folder, scratch)
    rows["patient"] = rows["study"] = rows["uid"]
    # R2Gen's id: the image's name without its last number.
    first = rows.groupby("uid")["key"].transform("first")
    rows["source_id"] = "CXR" + first.str.upper().str.extract(r"^(.*?IM-\d+)")[0].fillna(
        rows["uid"]
    )
    if options.splits:
        rows = _with_splits(rows, options.splits)
    tags = ";" + rows["tags"].str.replace(r";\s+", ";", regex=True)
    labels = {name: tags.str.contains(f";{tag}", regex=False) for name, tag in FINDINGS.items()}
    known = pd.DataFrame(labels).astype(float).where(rows["tags"] != "", axis=0)
    return Listing(rows, folder, known, unstated_view="guess")


def _find_reports(folder: Path) -> Path:
    patterns = ("indiana_reports.csv*", "ecgen-radiology", "NLMCXR_reports*", "*.xml")
    found = find_named(folder, *patterns)
    if found is None:
        raise UserError(
            f"{folder} holds neither indiana_reports.csv nor the publisher's NLMCXR_reports.tgz "
            "or XML files; give the download's folder, or --reports=PATH"
        )
    return found.parent if found.suffix == ".xml" else found


def _key(name: str) -> str:
    """CXR1_1_IM-0001-3001.png at the publisher is 1_IM-0001-3001.dcm.png at Kaggle."""
    return re.sub(r"^(\d+)_\d+_im", r"\1_im", stem_of(name).removeprefix("cxr"))


def _read_projections(path: Path) -> pd.DataFrame:
    table = read_table(path, ["uid", "filename", "projection"]).reset_index(drop=True)
    table = table[["uid", "filename", "projection"]].rename(columns={"filename": "image"})
    return table.assign(key=table["image"].map(_key))


def _read_xml(path: Path) -> pd.DataFrame:
    from defusedxml import DefusedXmlException, ElementTree

    rows, imageless = [], 0
    for name, data in documents(path, ".xml"):
        try:
            root = ElementTree.fromstring(data)
        except DefusedXmlException:
            raise UserError(f"{name} declares XML entities, which are never expanded") from None
        except ElementTree.ParseError as error:
            raise UserError(f"{name} is not valid XML ({error}); download it again") from None
        if (identity := root.find("uId")) is None:
            continue
        texts = {item.get("Label"): item.text or "" for item in root.iter("AbstractText")}
        study = {
            "uid": identity.get("id", "").removeprefix("CXR"),
            "tags": ";".join((tag.text or "").strip() for tag in root.iterfind("MeSH/major")),
            "findings": texts.get("FINDINGS", ""),
            "impression": texts.get("IMPRESSION", ""),
            "indication": texts.get("INDICATION", ""),
        }
        images = [image.get("id", "") for image in root.iter("parentImage")]
        imageless += not images
        rows += [{**study, "image": f"{image}.png", "key": _key(image)} for image in images]
    if not rows:
        raise UserError(f"{path} holds no Open-i XML report that names an image")
    if imageless:
        say(f"{imageless:,} reports name no image, and are left out.")
    return pd.DataFrame(sorted(rows, key=lambda row: (len(row["uid"]), row["uid"])))


def _find_files(rows: pd.DataFrame, images: Path, scratch: Path) -> list[str]:
    def index(folder: Path) -> list[str]:
        return [file for file in walk_files(folder) if Path(file).suffix.lower() in IMAGE_SUFFIXES]

    files = index(images) if images.is_dir() else []
    archive = images if images.is_file() else find_named(images, "NLMCXR_png.*")
    if archive and not set(rows["key"]) <= set(map(_key, files)):
        files += index(unpack_images(archive, scratch))
    exact = {stem_of(file): file for file in reversed(files)}
    alike = {_key(file): file for file in reversed(files)}
    return [exact.get(stem_of(name)) or alike.get(_key(name), "") for name in rows["image"]]


def _with_splits(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    records = read_annotation(path)
    listed = records.assign(uid=records["id"].str.extract(r"^CXR(\d+)")[0]).dropna(subset="uid")
    listed = listed.drop_duplicates("uid").set_index("uid")
    if not rows["uid"].isin(listed.index).any():
        raise UserError(f"{path} names none of these studies; give R2Gen's IU X-Ray annotation")
    return rows.assign(
        split=rows["uid"].map(listed["split"]).fillna(""),
        source_id=rows["uid"].map(listed["id"]).fillna(rows["source_id"]),
    )
