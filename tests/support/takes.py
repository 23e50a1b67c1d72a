"""A folder of takes, as a home-made logger and a phone leave it."""

from tests.support.numbered_frames import write_numbered_video


def write_take(folder, number):
    """One second of joints at 10 Hz, and a slightly longer video at 30 Hz whose frames count from `100 * number`."""
    take = folder / f"take_{number}"
    write_numbered_video(take / f"IMG_{4000 + 7 * number}.MOV", 34, first=100 * number)
    rows = [(7000 + 100 * row, number + row, -number, number + row + 0.5, -number - 0.5) for row in range(10)]
    lines = ["time_ms,pan,lift,cmd_pan,cmd_lift", *(",".join(map(str, row)) for row in rows)]
    (take / "joints.csv").write_text("\n".join(lines) + "\n")


def write_takes(folder, count=2):
    for number in range(1, count + 1):
        write_take(folder, number)
    return folder
