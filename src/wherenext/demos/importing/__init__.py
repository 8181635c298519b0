"""Recordings of a robot being operated: ROS bags, TFRecords and videos."""
