import pytest

from chaos import Violation, campaign
from chaos.faults import FAULTS

QUICK = [
    "kill-mid-gang",
    "drop-commit",
    "cut-links-mid-gang",
    "crash-postgres",
    "restore-dump",
    "stop-leader",
    "cut-api-link",
    "empty-database",
]

# Each wait has a limit of its own, which fails with a better message.
pytestmark = pytest.mark.timeout(600)


def test_a_short_campaign_finds_no_violation(tmp_path):
    exercised = campaign.run(QUICK, 1, tmp_path)
    assert exercised["bindings"] > len(QUICK) < exercised["bills checked"]
    assert exercised["allocations of claims"] and exercised["whole rounds of commands"]
    assert exercised["Jobs completed"] and exercised["bindings by kube-scheduler"]


def test_a_removed_fence_is_caught(tmp_path):
    with pytest.raises(Violation, match=r"a deposed leader committed|overfull|is partial|two claims|started, though"):
        campaign.run(["freeze-leader"] * 8, 1, tmp_path, bug="no-fence")


def test_a_seed_fixes_the_faults_and_a_round_has_every_kind():
    length = sum(times for _, times in FAULTS.values())
    assert campaign.deal(7, 200) == campaign.deal(7, 200) != campaign.deal(8, 200)
    assert set(campaign.deal(7, length)) == set(FAULTS)
