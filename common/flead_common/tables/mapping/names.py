"""The column names that say what a column is for. They are compared as `name_key` gives them."""

import re
import unicodedata
from collections.abc import Callable, Iterable


def name_key(name: str) -> str:
    """Lower-case words joined by underscores, with no accents: 'Tweet ID ' and 'tweetId' are both tweet_id."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-zD])", "_", name[:200])
    bare = "".join(sign for sign in unicodedata.normalize("NFKD", words) if not unicodedata.combining(sign))
    return "_".join(re.findall(r"[^\W_]+", bare.casefold()))


def _names(words: str) -> frozenset[str]:
    return frozenset(map(name_key, words.split()))


TEXT = _names("text texts full_text texto texte testo tekst metin текст κείμενο 文本 テキスト 텍스트 نص النص טקסט")
LIKELY_TEXT = _names(
    "sentence tweet tweet_text content message review review_text utterance body document post comment_text headline "
    "passage paragraph frase phrase satz oración mensaje tuit предложение 句子 内容 本文 문장"
)
POSSIBLE_TEXT = _names("comment comentario commentaire kommentar data input question prompt title")
PAIRS = (
    ("text", "text_pair"),
    ("text", "text2"),
    ("text", "text_2"),
    ("text", "text_b"),
    *(
        (stem + first, stem + second)
        for stem in ("text", "sentence", "question")
        for first, second in (("1", "2"), ("_1", "_2"), ("_a", "_b"))
    ),
    ("premise", "hypothesis"),
    ("text", "hypothesis"),
    ("claim", "evidence"),
    ("context", "response"),
    ("prompt", "response"),
    ("context", "statement"),
)
_QUALIFIED_TEXT = re.compile(r"(?!(label|labels|class|answer|other|link|alt|n|num|has|is)_)[^_]+_(text|sentence|tweet)")
TEXT_TIERS = (TEXT.__contains__, LIKELY_TEXT.__contains__, _QUALIFIED_TEXT.fullmatch, POSSIBLE_TEXT.__contains__)
"""Of the columns with a text's name, those of the first tier that has any are the candidates."""

LABEL = _names(
    "label labels my_label your_label etiqueta étiquette etichetta etikett etykieta etiket rótulo метка ετικέτα 标签 "
    "標籤 ラベル 레이블 라벨 תווית"
)
LIKELY_LABEL = _names(
    "annotation annotations class category cats sentiment rating answer response choice tag judgement judgment verdict "
    "decision emotion stance polarity intent target code clase categoría sentimiento classe catégorie klasse kategorie "
    "bewertung класс категория оценка 类别 分類"
)
_WHO = "annotator|rater|coder|worker|judge|labell?er|anotador|annotateur|avaliador|bewerter|evaluador|evaluateur"
_NUMBER = r"(_?\d+|_[a-z])"
NUMBERED_PERSON = re.compile(rf"({_WHO}){_NUMBER}(_(id|name))?")
PLAIN_NUMBERED_LABEL = re.compile(rf"(label|annotation|rating|etiqueta|ann|{_WHO}){_NUMBER}(_label)?")
NUMBERED_LABEL = re.compile(
    rf"{PLAIN_NUMBERED_LABEL.pattern}|sentiment{_NUMBER}|([^_]+_)?({_WHO}){_NUMBER}(_(?!(id|name|age|gender)$)[^_]+)?"
)
"""One annotator's column in a wide file: label_1, rater_b, or with its question, as in rude_rater1."""
_QUALIFIED_LABEL = re.compile(r"(labels?|annotations?)_.+|.+_label")
ALL_LABELS = re.compile(rf"(({_WHO})s?_|all_)(labels|annotations|ratings|votes)|votes")
"""A column that lists what each annotator said."""
ANNOTATOR = re.compile(
    rf"({_WHO}|anotadora|annotatore|аннотатор|разметчик|标注者)(_?(id|name|email))?"
    r"|(annotated|labell?ed|completed|coded|rated)_by"
)
QUALIFIED_ANNOTATOR = re.compile(
    rf"(?!(n|num|number_of|no_of|is|has)_).+_({_WHO})_?(id|name|email)|"
    rf"(amt|mturk|crowd|original|assignment|meta|metadata)_({_WHO})|"
    rf"({_WHO})_(code|number|no|initials|hash|username|uid)|prolific_p?id|turker(_id)?|contributor_id"
)
POSSIBLE_ANNOTATOR = re.compile(r"(user|reviewer|participant)(_?(id|name))?")
GOLD = re.compile(r"(gold|final|true|hard|adjudicated)_?label|label_(gold|final)|gold(_standard)?|ground_truth|truth")
_METADATA = (
    "pred|predicted|predictions?|suggestions?|suggested|model|auto|majority|consensus|tie|soft|confidence|probability|"
    "certainty|trust|count|time|timestamp|date|duration|seconds|id|index|unnamed|notes?|comments?|reasons?|warnings?"
)
METADATA = re.compile(rf"(^|_)({_METADATA})(_|$)")
"""Notes about an item or a label, such as a time or a model's prediction, which are nobody's answer."""
METADATA_OR_GOLD = re.compile(rf"(^|_)({_METADATA}|gold|final|true)(_|$)")
REMARKS = _names("comment comments note notes feedback")
ASKED = _names("type aspect topic attribute")
"""Under multi_label, further names for the column that says which label a row is about."""
ID = _names(
    "id item_id text_id tweet_id doc_id document_id sentence_id example_id task_id post_id pair_id unit_id uid idx"
)
POSSIBLE_ID = re.compile(r".+_id|item|task|no|number|index")

TICK = _names("value present applies fits selected checked ticked chosen is_present y")
"""Beside a column that names a label, the one that says whether it fits."""
VOTES = re.compile(r"(?i)(?:votes|counts?)[_.: ](.+)")

# Where a file has several of one tuple's names, the first counts.
SPAN = ("span", "span_text", "mention", "markable", "entity", "aspect", "term", "target_word", "word", "target")
START = ("start", "span_start", "start_offset", "start_char", "char_start", "begin", "from", "offset")
END = ("end", "span_end", "end_offset", "end_char", "char_end", "stop", "to")
WORD = ("word", "token", "form")
WORDS = ("tokens", "words")
SENTENCE = ("sentence", "sent", "text", "tweet")
SENTENCE_ID = ("sentence_id", "sent_id", "id_sent", "sentence_no", "sentence_number", "text_id", "tweet_id", "doc_id")
POSITION = ("position", "word_position", "token_position", "word_index", "token_index", "word_id", "token_id")
RANKED = (("chosen", "rejected"), ("winner", "loser"), ("preferred", "other"), ("better", "worse"))
SIDES = (("first", "second"), ("a", "b"), ("left", "right"), ("1", "2"))
PROMPT = ("prompt", "question", "instruction", "context")
VECTOR = ("vector", "features", "embedding", "embeddings", "feature_vector")
IMAGE = ("image", "image_path", "image_file", "img", "picture", "photo", "path", "file", "file_name", "filename")
TASK_INPUTS = {
    "span_classification": frozenset(SPAN[:4]),
    "token_tagging": frozenset((*WORD, *WORDS, "sentence")),
    "preference": frozenset(("first", "text_a", "chosen", "winner")),
    "features": frozenset(VECTOR),
    "images": frozenset(IMAGE),
}
TASK_LABELS = {
    "token_tagging": _names("tags pos upos ner pos_tag pos_tags ner_tag ner_tags"),
    "preference": _names("preference preferred winner better chosen"),
}


def is_label_name(key: str) -> bool:
    """Whether a column with this `name_key` may hold labels, in any task."""
    return key in LABEL or key in LIKELY_LABEL or bool(NUMBERED_LABEL.fullmatch(key))


def is_likely_label_name(key: str, task: str) -> bool:
    """A name such as 'sentiment' or 'mood_label', which counts where no column is plainly called 'label'."""
    is_qualified = _QUALIFIED_LABEL.fullmatch(key) and not METADATA_OR_GOLD.search(key)
    return key in LIKELY_LABEL or key in TASK_LABELS.get(task, ()) or bool(is_qualified)


def family(key: str) -> str:
    """What the names of one question's columns share: rude_1, rude_2 and rude_b are all rude_#."""
    return re.sub(r"_?\d+|_[a-z](?=_|$)", "_#", key)


def is_annotator_name(key: str) -> bool:
    return bool(ANNOTATOR.fullmatch(key) or QUALIFIED_ANNOTATOR.fullmatch(key) or POSSIBLE_ANNOTATOR.fullmatch(key))


def is_text_name(key: str) -> bool:
    return any(fits(key) for fits in TEXT_TIERS) or any(key in pair for pair in PAIRS)


def named_roles(cells: Iterable[str], task: str = "") -> set[str]:
    """Which of 'text', 'label', 'annotator' and 'id' the `cells` would name, if they were a header for the `task`."""
    tests: dict[str, Callable[[str], object]] = {
        "text": lambda key: is_text_name(key) or key in TASK_INPUTS.get(task, ()),
        "label": lambda key: is_label_name(key) or is_likely_label_name(key, task),
        "annotator": ANNOTATOR.fullmatch,
        "id": ID.__contains__,
    }
    keys = [name_key(cell) for cell in cells if len(cell) < 40]
    return {purpose for purpose, test in tests.items() if any(map(test, keys))}


def has_a_role(key: str, task: str) -> bool:
    """Whether the reader could take a column of this name for a part of the item, its id or its label."""
    of_task = {
        "span_classification": (*SPAN, *START, *END),
        "token_tagging": (*WORD, *WORDS, *SENTENCE, *SENTENCE_ID, *POSITION),
        "features": VECTOR,
        "images": IMAGE,
    }
    sides = {side for pair in (*RANKED, *SIDES) for side in pair}
    if key in of_task.get(task, ()) or (task == "preference" and not sides.isdisjoint(key.split("_"))):
        return True
    is_text = key in TEXT or any(key in pair for pair in PAIRS if pair[0] == "text")
    is_label = key in LABEL or NUMBERED_LABEL.fullmatch(key) or GOLD.fullmatch(key)
    return is_text or key in ID or is_annotator_name(key) or bool(is_label)
