"""The systems that the two papers compare with. A `baseline` field in a checkpoint's config names its kind."""
