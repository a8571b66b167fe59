"""Where a feed gets its rank from, with real process groups on this machine."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import wavefeed

QUERY = "SELECT id FROM clips"

RANK = f"""
    import json, sys, torch.distributed as dist, wavefeed
    data, rank = wavefeed.open(sys.argv[1]), int(sys.argv[3])
    def feed(**options):
        return data.feed({QUERY!r}, batch_size=4, **options)
    def outcome(feed):
        try:
            return [batch["id"] for batch in feed]
        except wavefeed.FeedError as error:
            return str(error)

    feeds = dict(early=feed(), prefetched=feed(map=dict), measured=feed(), alone=feed(world_size=1))
    len(feeds["measured"])
    dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=4)
    groups = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    feeds["group"] = feed(process_group=groups[rank % 2])
    feeds["given"] = feed(rank=rank // 2, world_size=2)
    feeds["wrong"] = feed(rank=(rank + 1) % 4, world_size=4)
    print(json.dumps({{name: outcome(feed) for name, feed in feeds.items()}}))
    dist.barrier()
    dist.destroy_process_group()
"""


def test_a_feed_takes_its_place_in_a_group_that_starts_later_or_stops(
    script, dataset, clips, tmp_path, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ThreadPoolExecutor(4) as pool:
        printed = pool.map(lambda rank: script(RANK, dataset, tmp_path / "meet", rank), range(4))
        ranks = [json.loads(text) for text in printed]

    def assert_shared(name, members):
        shares = [ranks[member][name] for member in members]
        assert len({len(share) for share in shares}) == 1
        ids = [id for share in shares for batch in share for id in batch]
        assert sorted(ids) == [clip["id"] for clip in clips]

    assert_shared("early", range(4))
    assert_shared("prefetched", range(4))
    assert_shared("alone", [3])
    assert_shared("group", [0, 2])
    assert ranks[0]["group"] == ranks[1]["group"] == ranks[1]["given"]
    for number, rank in enumerate(ranks):
        assert (
            f"rank 0 of 1, but torch.distributed has this process as rank {number}"
            in rank["measured"]
        )
        assert "leave `rank` out" in rank["wrong"]


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"])
def test_a_launch_of_several_processes_without_a_group_stops(dataset, monkeypatch, variable):
    monkeypatch.setenv(variable, "3")
    data = wavefeed.open(dataset)
    feed = data.feed(QUERY, batch_size=5)
    with pytest.raises(wavefeed.FeedError, match="started 3 processes"):
        list(feed)
    assert len(data.feed(QUERY, batch_size=5, world_size=1)) == 9
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("RANK", "1")
    assert len(feed) == 3
