"""Codes for why a source or an item is left out. Programs read these; the `reason` beside one is for people."""

from enum import StrEnum


class Reason(StrEnum):
    """The values of a `reason_code` column."""

    # Skipped
    EXCLUDED = "excluded"
    UNKNOWN_TYPE = "unknown_type"
    TEMPORARY_FILE = "temporary_file"
    HIDDEN = "hidden"
    OWN_OUTPUT = "own_output"
    LISTED_ALREADY = "listed_already"
    """A link to a folder whose files are sources under another path."""
    NOT_DOWNLOADED = "not_downloaded"
    IDENTICAL = "identical"
    NEAR_DUPLICATE = "near_duplicate"
    WOULD_LEAK = "would_leak"
    TOO_SHORT = "too_short"
    FILTERED = "filtered"
    NOT_ANNOTATED = "not_annotated"
    EMPTY_BOX = "empty_box"
    # Skipped in sequences: a video, or one of its rows
    LEFT_OUT_UPSTREAM = "left_out_upstream"
    """The video dataset that it comes from has not stored it."""
    MISSING_MODALITY = "missing_modality"
    NO_FOLD = "no_fold"
    NO_WORDS = "no_words"
    NO_SEGMENTS = "no_segments"
    ZERO_LENGTH = "zero_length"
    MISSING_LABEL = "missing_label"
    NO_OVERLAP = "no_overlap"
    # Failed
    UNREADABLE = "unreadable"
    DOWNLOAD_FAILED = "download_failed"
    PLACEHOLDER = "placeholder"
    """The URL gave the same picture as many others."""
    UNAVAILABLE = "unavailable"
    """A download failed for a cause that may pass, such as HTTP 503 or a lost connection."""
    CHANGED = "changed"
    UNDECODABLE = "undecodable"
    DAMAGED = "damaged"
    BAD_ANNOTATION = "bad_annotation"
    BAD_ROWS = "bad_rows"
    """A video's timed rows cannot be aligned."""
    EXTRACTION_FAILED = "extraction_failed"
    CRASHED = "crashed"
    NOT_COMPUTED = "not_computed"
    """Only in a plan, which does not do the work."""
    # Stored, with a remark
    DECODER_WARNING = "decoder_warning"
