"""MCAP files and ROS bags for Potato, without ROS."""
