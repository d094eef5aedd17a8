"""The stages that fit a study."""
