from hf_plangen import *  # noqa: F403
