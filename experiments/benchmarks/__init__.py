"""recjax against implicit, Cornac and LightFM. `run` is the command."""
