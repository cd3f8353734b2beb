"""Reading and writing wheels of any size in flat memory."""

from prodwheels.archive.distinfo import metadata_text, wheel_filename, wheel_text
from prodwheels.archive.finding import find_wheels
from prodwheels.archive.model import DamagedArchive, Member, Problem, RecordEntry
from prodwheels.archive.pack import pack
from prodwheels.archive.reader import WheelReader
from prodwheels.archive.writer import WheelWriter

__all__ = [
    "DamagedArchive",
    "Member",
    "Problem",
    "RecordEntry",
    "WheelReader",
    "WheelWriter",
    "find_wheels",
    "metadata_text",
    "pack",
    "wheel_filename",
    "wheel_text",
]
