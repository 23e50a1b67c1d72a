"""The layouts of common ROS 2 types, for bags from before 2023, which hold no definitions."""

from functools import cache

from potato_mcap.messages.definitions import Types, parse_msg

_INTEGERS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
_SCALARS = ("Bool", "Byte", "Char", "Float32", "Float64", *_INTEGERS)
_STAMPED = ["Accel", "Point", "Pose", "Quaternion", "Twist", "Wrench", "PoseWithCovariance", "TwistWithCovariance"]
_VECTOR, _QUATERNION = "geometry_msgs/Vector3", "geometry_msgs/Quaternion"
_POINT = "trajectory_msgs/JointTrajectoryPoint"
_IMAGE = "time timestamp; string frame_id; uint8[] data; string format"

_PACKAGES = {
    "builtin_interfaces": {"Time": "int32 sec; uint32 nanosec", "Duration": "int32 sec; uint32 nanosec"},
    "std_msgs": {
        **{name: f"{name.lower()} data" for name in (*_SCALARS, "String")},
        **{f"{name}MultiArray": f"MultiArrayLayout layout; {name.lower()}[] data" for name in _SCALARS},
        "Empty": "",
        "Header": "time stamp; string frame_id",
        "MultiArrayLayout": "MultiArrayDimension[] dim; uint32 data_offset",
        "MultiArrayDimension": "string label; uint32 size; uint32 stride",
    },
    "geometry_msgs": {
        **{f"{name}Stamped": f"Header header; {name} {name.partition('With')[0].lower()}" for name in _STAMPED},
        **dict.fromkeys(("Point", "Vector3"), "float64 x; float64 y; float64 z"),
        **dict.fromkeys(("Twist", "Accel"), "Vector3 linear; Vector3 angular"),
        "Quaternion": "float64 x; float64 y; float64 z; float64 w",
        "Pose": "Point position; Quaternion orientation",
        "Pose2D": "float64 x; float64 y; float64 theta",
        "PoseArray": "Header header; Pose[] poses",
        "PoseWithCovariance": "Pose pose; float64[36] covariance",
        "Transform": "Vector3 translation; Quaternion rotation",
        "TransformStamped": "Header header; string child_frame_id; Transform transform",
        "TwistWithCovariance": "Twist twist; float64[36] covariance",
        "Vector3Stamped": "Header header; Vector3 vector",
        "Wrench": "Vector3 force; Vector3 torque",
    },
    "sensor_msgs": {
        "CameraInfo": "Header header; uint32 height; uint32 width; string distortion_model; float64[] d; "
        "float64[9] k; float64[9] r; float64[12] p; uint32 binning_x; uint32 binning_y; RegionOfInterest roi",
        "CompressedImage": "Header header; string format; uint8[] data",
        "Image": "Header header; uint32 height; uint32 width; string encoding; uint8 is_bigendian; uint32 step; "
        "uint8[] data",
        "Imu": f"Header header; {_QUATERNION} orientation; float64[9] orientation_covariance; "
        f"{_VECTOR} angular_velocity; float64[9] angular_velocity_covariance; "
        f"{_VECTOR} linear_acceleration; float64[9] linear_acceleration_covariance",
        "JointState": "Header header; string[] name; float64[] position; float64[] velocity; float64[] effort",
        "Joy": "Header header; float32[] axes; int32[] buttons",
        "LaserScan": "Header header; float32 angle_min; float32 angle_max; float32 angle_increment; "
        "float32 time_increment; float32 scan_time; float32 range_min; float32 range_max; float32[] ranges; "
        "float32[] intensities",
        "RegionOfInterest": "uint32 x_offset; uint32 y_offset; uint32 height; uint32 width; bool do_rectify",
    },
    "nav_msgs": {
        "Odometry": "Header header; string child_frame_id; geometry_msgs/PoseWithCovariance pose; "
        "geometry_msgs/TwistWithCovariance twist",
    },
    "tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
    "trajectory_msgs": {
        "JointTrajectory": f"Header header; string[] joint_names; {_POINT}[] points",
        "JointTrajectoryPoint": "float64[] positions; float64[] velocities; float64[] accelerations; "
        "float64[] effort; duration time_from_start",
    },
    "control_msgs": {
        "GripperCommand": "float64 position; float64 max_effort",
        "JointJog": "Header header; string[] joint_names; float64[] displacements; float64[] velocities; "
        "float64 duration",
    },
    "foxglove_msgs": {"CompressedImage": _IMAGE, "CompressedVideo": _IMAGE},
}


@cache
def standard_types() -> Types:
    return {
        name: fields
        for package, types in _PACKAGES.items()
        for type, text in types.items()
        for name, fields in parse_msg(f"{package}/{type}", text.replace("; ", "\n")).items()
    }
