"""A study's own consent form, which annotators see above FLEAD's account of what leaves their machine."""

from flead_common.seeds import digest

FORM_CALL = "consent"
"""The call that fetches the present form. It is the only one that needs no agreement."""


def version_of(form: str | None) -> str:
    """What names a form's exact text. "" for a study that has no form."""
    return digest("consent", form)[:16] if form else ""
