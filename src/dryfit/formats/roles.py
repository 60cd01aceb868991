"""The words by which people name the parts of a data set, in folders, files and keys."""

from __future__ import annotations

import re
from functools import lru_cache

from dryfit.evidence.survey import Role


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


INPUTS = _set(
    "image images img imgs jpegimages leftimg rgb photo photos picture pictures input inputs sat "
    "frames volume volumes vol imaging scan scans features audio wavs lr"
)
MASKS = _set(
    "mask masks msk label labels lbl labelids labelmap labelmaps seg segs segm segmentation "
    "segmentations segmask annotation annotations annot anno ann anns gt gts gtfine gtcoarse "
    "groundtruth truth trimap trimaps manual semantic target targets"
)
# Partners of the inputs that hold something other than class ids, even beside a word for masks.
NOT_CLASSES = _set("instance instances instanceids inst object panoptic color colour depth hr")
INSTANCES = _set("instance instances panoptic")
OTHER_TARGETS = _set("depth depths disparity hr gt gts groundtruth truth target targets")
ASIDE = _set(
    "preview previews thumb thumbs thumbnail thumbnails docs figures assets plots vis viz "
    "visualization visualizations overlay overlays legend runs checkpoints"
)
VIEWS = _set("thermal infrared ir nir swir sar dsm dem normals flow edges")
# Of lists whose files are meant to be gone.
DISCARDED = _set(
    "bad broken corrupt corrupted deleted duplicate duplicates exclude excluded failed ignore "
    "ignored invalid missing removed skip skipped blacklist blocklist"
)
TOKENS = _set("token tokens tokenized")
CHATS = _set("messages conversation conversations dialog dialogue chat")
# The two sides of a chat.
ASKERS = _set("user human prompter customer")
ANSWERERS = _set("assistant gpt model bot chatbot chatgpt bard bing ai agent")
# Of the keys whose text a model is trained on.
CONTENT = CHATS | _set(
    "text sentence sentences content document article summary caption transcript transcription "
    "review tweet prompt completion instruction input inputs output response question query "
    "answer problem solution premise hypothesis chosen rejected src tgt target translation "
    "tokens words"
)
SPLITS = {
    word: split
    for split, words in {
        "train": "train training",
        "val": "val valid validation dev eval",
        "test": "test testing",
        "trainval": "trainval",
    }.items()
    for word in words.split()
}
ROLES = INPUTS | MASKS | OTHER_TARGETS | VIEWS | ASIDE

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GLUED = re.compile(r"(train|val|test)(.+)")
_SHORT_SPLITS = {"tr": "train", "ts": "test"}  # as in imagesTr
_LABEL_KEYS = MASKS | _set("y cls class classes category categories tags sentiment intent emotion")
_NOT_LABEL_KEYS = NOT_CLASSES - {"object"} | _set(
    "attention padding pad loss special valid weight weights name names text path file score "
    "scores count num length len size width height box boxes bbox area format confidence"
)
_OBJECT_KEYS = _set(
    "object objects box boxes bbox bboxes polygon polygons keypoints xmin xmax ymin ymax spans "
    "entities answers annotations"
)


@lru_cache(maxsize=4096)
def words_in(name: str) -> tuple[str, ...]:
    """`gtFine_labelIds` has gt, fine, label and ids. Digits are dropped."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        glued = _GLUED.fullmatch(word)
        if glued and (glued[2] in ROLES or glued[2] == "set"):
            words += glued.groups()
        elif words and words[-1] in ROLES:
            words.append(_SHORT_SPLITS.get(word, word))
        else:
            words.append(word)
    return tuple(words)


def split_in(name: str) -> str:
    return next((SPLITS[word] for word in words_in(name) if word in SPLITS), "")


@lru_cache(maxsize=4096)
def role_of(key: str) -> Role:
    """What an array holds, going by its key."""
    words = set(words_in(key))
    if "y" in words and (words - {"y", *SPLITS} or any(map(str.isdigit, key))):
        words.remove("y")  # a coordinate
    if words & _LABEL_KEYS and not words & _NOT_LABEL_KEYS:
        return "label"
    is_tokens = words >= {"input", "ids"} or (words & TOKENS and words <= TOKENS | {"ids"})
    return "numbers" if is_tokens else ""


@lru_cache(maxsize=4096)
def names_content(key: str) -> bool:
    """As `text`, `sentence_b` and `input_ids` do, and `prompt_id` does not."""
    words = set(words_in(key)) - {"a", "b"}
    return bool(words) and (words <= CONTENT or role_of(key) == "numbers")


@lru_cache(maxsize=4096)
def lists_objects(key: str) -> bool:
    return not _OBJECT_KEYS.isdisjoint(words_in(key))
