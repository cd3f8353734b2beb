"""Reading and writing wheels of any size in flat memory."""

from prodwheels.archive.distinfo import metadata_text, wheel_filename, wheel_text
from prodwheels.archive.finding import find_sdists, find_wheels
from prodwheels.archive.model import ArchiveProblem, DamagedArchive, Member, RecordEntry
from prodwheels.archive.pack import pack
from prodwheels.archive.reader import WheelReader
from prodwheels.archive.writer import WheelWriter

Problem = ArchiveProblem  # Its released name.

__all__ = [
    "ArchiveProblem",
    "DamagedArchive",
    "Member",
    "Problem",
    "RecordEntry",
    "WheelReader",
    "WheelWriter",
    "find_sdists",
    "find_wheels",
    "metadata_text",
    "pack",
    "wheel_filename",
    "wheel_text",
]
