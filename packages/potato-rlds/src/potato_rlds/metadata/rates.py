"""Control rates of the public datasets. They are second-hand (the any4lerobot converter's table), not measured."""

from collections.abc import Iterable

from potato_core.plugins import Rate

_DEFAULT = Rate(10.0, "default")
_CONVERTED = "_converted_externally_to_rlds"
_PUBLISHED = {
    1: "robo_net uiuc_d3field",
    2: "ucsd_kitchen_dataset",
    3: """fractal20220817_data nyu_door_opening_surprising_effectiveness nyu_rot_dataset nyu_franka_play_dataset
        ucsd_pick_and_place_dataset berkeley_gnm_recon""",
    3.75: "dobbe",
    5: """bridge bridge_dataset bridge_orig berkeley_autolab_ur5 berkeley_mvp berkeley_gnm_cory_hall cmu_play_fusion
        dlr_edan_shared_control stanford_robocook robo_set""",
    10: """kuka bc_z language_table jaco_play roboturk fmb berkeley_cable_routing berkeley_fanuc_manipulation
        berkeley_gnm_sac_son columbia_cairlab_pusht_real cmu_stretch cmu_playing_with_food
        cmu_franka_exploration_dataset stanford_hydra_dataset furniture_bench_dataset kaist_nonprehensile tokyo_u_lsmo
        dlr_sara_pour dlr_sara_grid_clamp imperialcollege_sawyer_wrist_cam utokyo_pr2_opening_fridge
        utokyo_pr2_tabletop_manipulation utokyo_xarm_pick_and_place utokyo_xarm_bimanual""",
    12.5: "asu_table_top",
    15: "droid droid_100 taco_play",
    20: """viola utaustin_mutex austin_buds_dataset austin_sailor_dataset austin_sirius_dataset maniskill_dataset
        stanford_kuka_multimodal_dataset iamlab_cmu_pickup_insert libero_spatial_no_noops libero_object_no_noops
        libero_goal_no_noops libero_10_no_noops""",
    30: "toto berkeley_rpt",
}
_BY_NAME = {name: float(fps) for fps, names in _PUBLISHED.items() for name in names.split()}


def assumed_rate(names: Iterable[str]) -> Rate:
    """The published rate of the first of `names` that has one, or else the default."""
    for name in names:
        if fps := _BY_NAME.get(name.removesuffix(_CONVERTED)):
            return Rate(fps, "published")
    return _DEFAULT
