"""Builds with no GPU code."""

from prodwheels.gpus.target import Cpu, Target
from prodwheels.vendors.base import Vendor


class NoGpu(Vendor):
    name = "cpu"
    rank = 100
    has_gpus = False
    label_pattern = "cpu"

    def parse(self, word: str) -> list[Target] | None:
        return [Cpu()] if word.lower() == "cpu" else None

    def target_names(self) -> list[str]:
        return ["cpu"]

    def label(self, version: str) -> str:
        return "cpu"


VENDOR = NoGpu()
