"""`consent.md`: the study's own consent form, which annotators see above FLEAD's account of what leaves their machine."""

from flead_common.files import write_file
from flead_server.storage.folder import StudyFolder


def write_consent_form(folder: StudyFolder, text: str) -> None:
    write_file(folder.consent_form, text.encode())
