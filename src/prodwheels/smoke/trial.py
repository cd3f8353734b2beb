"""The order of the checks in one environment."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prodwheels import process
from prodwheels.environment import Venv
from prodwheels.environment.gpus import Gpu
from prodwheels.smoke import hosts
from prodwheels.smoke.installers import install
from prodwheels.smoke.jobs import Runner
from prodwheels.smoke.results import Check
from prodwheels.smoke.suite import Suite, recipe_checks
from prodwheels.smoke.variants import WheelGroup


@dataclass(frozen=True)
class Trial:
    """One variant in one fresh environment."""

    venv: Venv
    runner: Runner
    variant: WheelGroup
    targets: Sequence[str]
    gpus: dict[str, Gpu]  # This machine's, by target.
    suites: dict[str, Suite]
    installer: str
    index: str

    def checks(self, thorough: bool) -> Iterator[Check]:
        """Run the checks of one install.

        Installers lay out the same files, so only one environment gets the long checks.
        """
        runner, variant = self.runner, self.variant
        yield (installed := self._install())
        if installed.status == "failed":
            return
        importable = [wheel for wheel in variant.wheels.values() if wheel.packages]
        read_only = [hosts.read_only(runner, variant)] if thorough and importable else []
        imports = [hosts.import_alone(runner, wheel, self.installer) for wheel in importable]
        yield from (check for check, _ in imports)
        if any(check.status == "failed" for check, _ in imports):
            return
        mapped = [file for _, files in imports for file in files]
        libraries = hosts.gpu_libraries(runner, mapped, f"gpu-libraries/{self.installer}")
        has_gpu_code = variant.uses_gpus or libraries.status != "not tested"
        if has_gpu_code:
            yield libraries
        if thorough and importable:
            yield from read_only
            yield from hosts.import_orders(runner, variant)
            yield hosts.separate_roots(runner, variant)
            if has_gpu_code:
                yield hosts.old_toolkit(runner, variant)
        if thorough:
            yield from self._recipe_checks()

    def _install(self) -> Check:
        name, started = f"install/{self.installer}", time.monotonic()
        wanted = [
            f"{wheel.name}==={wheel.version}" if self.index else str(wheel.path)
            for wheel in self.variant.wheels.values()
        ]
        try:
            install(self.installer, self.venv, wanted, self.index, self.runner.scratch)
        except process.ProcessError as error:
            return Check(name=name, status="failed", reason=error.message.replace(":\n", ": ", 1))
        return Check(name=name, status="passed", seconds=time.monotonic() - started)

    def _recipe_checks(self) -> Iterator[Check]:
        wheels, backend = self.variant.wheels.values(), self.variant.backend
        for wheel in (wheel for wheel in wheels if wheel.name in self.suites):
            suite = self.suites[wheel.name]
            yield from recipe_checks(self.runner, suite, wheel, backend, self.targets, self.gpus)
