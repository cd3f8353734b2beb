"""After any edits and kills, a resumed build gives what a clean one does, and harms nothing.

PRODWHEELS_HISTORIES=N tries N histories, new ones each time.
"""

import os
import shutil

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from support.resuming import EDITS, Tiny

HISTORIES = int(os.environ.get("PRODWHEELS_HISTORIES", "0"))
edits = st.lists(st.sampled_from(EDITS), min_size=1, max_size=2)


def test_a_resumed_build_equals_a_clean_one(tmp_path_factory):
    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.tiny = Tiny(tmp_path_factory.mktemp("history é"))

        @rule(edits=edits, kill_at=st.sampled_from(["", "", "", "prepare", "before", "after"]))
        def edit_and_build(self, edits, kill_at):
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
            max_examples=HISTORIES or 2,
            stateful_step_count=12,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # Shrinking would take hundreds of builds.
            suppress_health_check=list(HealthCheck),
        ),
    )
