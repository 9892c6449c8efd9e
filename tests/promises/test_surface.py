import json

from tests.promises.surface import RELEASED, surface


def test_nothing_that_was_released_is_gone_or_changed():
    released, current = json.loads(RELEASED.read_text()), surface()
    gone = [name for name in released if name not in current]
    gone += [
        f"{name}: {fact}"
        for name, facts in released.items()
        for fact in facts
        if fact not in current.get(name, facts)
    ]
    assert gone == [], "programs written against a release must keep working"
    assert current == released, "record the additions with: python -m tests.promises.surface"
