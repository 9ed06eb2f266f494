from tickercast.readers.notes import STATEMENT_KINDS


def get_faults(panel):
    """The panel's notes, without the statements that every read makes."""
    return [note for note in panel.notes if note.kind not in STATEMENT_KINDS]
