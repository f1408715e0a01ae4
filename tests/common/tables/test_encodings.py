import re

import pytest

LANGUAGES = {
    "cp1252": ("El niño está muy contento con su canción", "sí", "no"),
    "cp1250": ("Zażółć gęślą jaźń, proszę", "zły", "dobry"),
    "cp1251": ("Очень хороший фильм, всем советую", "да", "нет"),
    "cp1253": ("Πολύ καλή ταινία, την προτείνω", "ναι", "όχι"),
    "cp1254": ("Çok güzel bir film, herkese öneririm, ışık", "hayır", "evet"),
    "cp1255": ("סרט טוב מאוד, אני ממליץ לכולם", "כן", "לא"),
    "cp1256": ("فيلم جيد جدا، أنصح به الجميع", "نعم", "لا"),
    "cp1257": ("Šiandien mačiau labai gerą filmą, ačiū už jūsų žinutę, įdomu, kodėl jų nėra", "tikrų", "ne"),
    "cp874": ("หนังดีมาก แนะนำให้ทุกคนดู", "ใช่", "ไม่"),
    "cp932": ("とても良い映画でした。表現がすばらしい", "はい", "いいえ"),
    "cp949": ("아주 좋은 영화였습니다 추천합니다", "예", "아니오"),
    "cp950": ("這是一部非常好的電影，推薦給大家", "正面", "負面"),
    "gbk": ("这是一部非常好的电影，推荐给大家", "正面", "负面"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode(files, encoding):
    reading = files.read("text\tlabel\r\n好 🙂\tpos\r\n".encode(encoding))
    assert (reading.examples[0].texts, reading.warnings) == (("好 🙂",), [])


@pytest.mark.parametrize("encoding", [*LANGUAGES, "mac-roman"])
def test_texts_and_labels_in_a_code_page(files, encoding):
    text, yes, no = LANGUAGES.get(encoding, LANGUAGES["cp1252"])
    content = f"text;label\n{text};{yes}\nb;{no}\n".encode(encoding)
    assert files.rows(content, (yes, no)) == [(text, yes), ("b", no)]


def test_a_wrong_guess_that_garbles_the_labels_names_the_encoding_and_no_alias(files):
    content, labels = "text;label\na;כן\nb;לא\n".encode("cp1255"), ("כן", "לא")
    message = files.refusal(content, labels)
    assert "The file was read as cp1251" in message and "--encoding" in message and "--alias" not in message
    assert files.rows(content, labels, encoding="cp1255") == [("a", "כן"), ("b", "לא")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late_and_the_summary_shows_it(files, encoding):
    content = "text,label\n" + f"{'plain words ' * 30},pos\n" * 1000 + "El niño está aquí,neg\n"
    reading = files.read(content.encode(encoding))
    assert reading.examples[-1].texts == ("El niño está aquí",)
    assert f"{encoding}, as in 'niño', 'está', 'aquí'" in str(reading.report).lower()


def test_a_text_that_declares_a_charset_declares_nothing_about_the_file(files):
    text = "<meta charset=windows-1251> déjà vu"
    assert files.rows(f"text,label\n{text},pos\n") == [(text, "pos")]


@pytest.mark.parametrize("encoding", LANGUAGES)
def test_with_ascii_labels_the_texts_decide_and_a_warning_shows_the_result(files, encoding):
    text = LANGUAGES[encoding][0]
    reading = files.read(f"text;label\n{text};pos\n".encode(encoding))
    assert reading.examples[0].texts == (text,)
    assert "--encoding" in reading.warnings[0]
    assert next(word for word in text.split() if not word.isascii())[:5].rstrip(",") in reading.warnings[0]


@pytest.mark.parametrize("text", ["£5 for that", "it’s fine", "a “good” one", "naïve idea", "20°C", "Beyoncé"])
def test_english_with_one_sign_or_accent_is_western(files, text):
    content = "text,label\n" + "The train was late again and nobody said why,neg\n" * 12 + f"{text},pos\n"
    assert files.rows(content.encode("cp1252"))[-1] == (text, "pos")


def test_the_flag_settles_it(files):
    reading = files.read("text,label\nаб,pos\n".encode("cp866"), encoding="cp866")
    assert (reading.examples[0].texts, reading.warnings) == (("аб",), [])


@pytest.mark.parametrize("encoding", ["klingon", "rot13", "hex", "utf-8"])
def test_a_wrong_flag_is_named(files, encoding):
    assert "--encoding" in files.refusal(b"text,label\ncaf\xe9,pos\n", encoding=encoding)


def test_utf8_that_is_cut_inside_a_letter_is_refused(files):
    assert re.search(r"line 3 .*utf-8.*--encoding", files.refusal("label,text\npos,déjà vu\n".encode() + b"pos,\xc3"))


def test_a_file_in_two_encodings_shows_its_garbled_words(files):
    [warning] = files.read("label,text\npos,déjà vu\n".encode() + b"pos,caf\xe9 noir\n").warnings
    assert "--encoding" in warning and "'déjà'" not in warning and " 'd" in warning
