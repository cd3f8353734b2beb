"""Coverage-guided fuzzing, too slow for CI. It needs `pip install atheris`.

    python tests/fuzz/with_atheris.py {archive,binary,member} CORPUS_FOLDER -max_total_time=60

Further options are libFuzzer's. An input that fails is saved in the working directory, and runs
again when it is given in place of the folder.
"""

import gc
import sys
import tempfile
from pathlib import Path
from types import FunctionType

import atheris

TESTS = Path(__file__).resolve().parents[1]


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    program, target, corpus, *options = sys.argv
    sys.path[:0] = [str(TESTS), str(TESTS.parent / "src")]
    from fuzz.targets import Fuzzing

    # Not instrument_imports: an editable install's finder gets ahead of its hook.
    for function in gc.get_objects():
        if type(function) is FunctionType and "/src/prodwheels/" in function.__code__.co_filename:
            atheris.instrument_func(function)

    with tempfile.TemporaryDirectory() as folder:
        fuzzing = Fuzzing(Path(folder))
        if not Path(corpus).is_file():
            Path(corpus).mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(fuzzing.seeds[target]):
                Path(corpus, f"seed{number}").write_bytes(seed)
        # The seeds of `member` all make the same wheel, so all but one would be dropped.
        defaults = ["-timeout=10", "-rss_limit_mb=1024", "-keep_seed=1", "-len_control=0"]
        atheris.Setup([program, corpus, *defaults, *options], getattr(fuzzing, target))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
