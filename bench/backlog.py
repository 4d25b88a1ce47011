"""What a submission and a dispatch cost with many jobs waiting, and how fast an array is accepted."""

from datetime import UTC, datetime, timedelta

from harness import median_seconds, report, scratch_server, seconds

SAMPLE = 400


def add_backlog(client, count):
    """A quarter each: held, dependent, timed, and ready but of the lowest priority."""
    share = f"1-{count // 4}"
    held = client.submit(["true"], array=share, hold=True)
    client.submit(["true"], array=share, after=[held.id])
    client.submit(["true"], array=share, start_at=datetime.now(UTC) + timedelta(days=1))
    client.submit(["sleep", "600"], array=share, priority=100, cpus=2)


def costs(waiting):
    """One of three slots stays free of the backlog, which waits behind a job that holds the other two."""
    with scratch_server(slots=3) as server:
        client = server.client
        add_backlog(client, waiting)
        submission = median_seconds(lambda: client.submit(["true"], hold=True), SAMPLE)
        dispatch = median_seconds(lambda: client.wait(client.submit(["true"], array=f"1-{SAMPLE}").id), 3) / SAMPLE
        return submission, dispatch


def main():
    for what, few, many in zip(("One submission", "One dispatch"), costs(100), costs(100_000), strict=True):
        report(f"{what}, 100 waiting", f"{few * 1000:.2f} ms")
        report(f"{what}, 100,000 waiting", f"{many * 1000:.2f} ms", f"{many / few:.2f}x; target: within 2x")
    for count, target in ((100_000, "target: under 2 s"), (1_000_000, "")):
        with scratch_server() as server:
            taken = seconds(lambda count=count: server.client.submit(["true"], array=f"1-{count}", hold=True))
            report(f"Accepting an array of {count:,}", f"{taken:.2f} s", target)
            report("Memory with it waiting", f"{server.megabytes():.0f} MB")


if __name__ == "__main__":
    main()
