"""Builds with no GPU code."""

from collections.abc import Sequence

from prodwheels.gpus.target import Cpu, Target
from prodwheels.vendors.base import TargetSettings, Vendor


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

    def target_settings(self, targets: Sequence[Target]) -> TargetSettings:
        # Many projects build their kernels if the build machine happens to have a GPU.
        hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
        env = hidden | {"FORCE_ONLY_CPU": "1"}
        return TargetSettings(env, {}, unset=("FORCE_CUDA", "FORCE_ONLY_CUDA"))


VENDOR = NoGpu()
