"""One topic's joints and their times into arrays, through rosbags. Argument: file."""

import sys
from pathlib import Path

import numpy as np
from outcome import print_timed
from rosbags.highlevel import AnyReader


def job() -> list:
    columns = [], [], [], []
    with AnyReader([Path(sys.argv[1])]) as reader:
        for connection, time, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            for column, value in zip(columns, (message.position, message.velocity, message.effort, time), strict=True):
                column.append(value)
    return [np.array(column) for column in columns]


print_timed(job)
