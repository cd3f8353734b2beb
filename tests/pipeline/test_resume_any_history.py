"""After any edits and kills, a resumed build gives what a clean one does, and harms nothing.

PRODWHEELS_HISTORIES=N tries N histories, new ones each time.
"""

import os
import shutil

from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from support.resuming import EDITS, Tiny

HISTORIES = int(os.environ.get("PRODWHEELS_HISTORIES", "0"))


def test_a_resumed_build_equals_a_clean_one(tmp_path_factory):
    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.tiny = Tiny(tmp_path_factory.mktemp("history é"))

        # Hypothesis would spend the first of so few histories on the same edit, over and over.
        @initialize(random=st.randoms(use_true_random=True))
        def start(self, random):
            self.random = random

        @rule()
        def edit_and_build(self):
            edits = self.random.sample(EDITS, self.random.randint(1, 3))
            kill_at = self.random.choice(["", "", "", "", "prepare", "before", "after"])
            note(f"{edits}, kill_at={kill_at!r}")
            for edit in edits:
                self.tiny.edit(edit)
            if kill_at:
                before = self.tiny.users_files()
                said = self.tiny.build(kill_at=kill_at)
                assert self.tiny.status in (0, -9), said
                assert self.tiny.users_files() == before
            else:
                self.tiny.build_and_check()

        def teardown(self):
            self.tiny.build_and_check()
            self.tiny.build_and_check(work="work-clean", out="out-clean")
            assert self.tiny.members() == self.tiny.members("out-clean")
            shutil.rmtree(self.tiny.folder)

    run_state_machine_as_test(
        History if HISTORIES else seed(1)(History),
        settings=settings(
            max_examples=HISTORIES or 1,
            stateful_step_count=16,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # Shrinking would take hundreds of builds.
            suppress_health_check=list(HealthCheck),
        ),
    )
