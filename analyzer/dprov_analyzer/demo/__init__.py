"""`dprov demo`: the main job from end to end, with nothing faked but the agent's work."""
