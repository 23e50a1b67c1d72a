"""The files that hold messages: MCAP, ROS 1 bags and sqlite3 databases."""
