"""The `translation` task: an encoder and a decoder with attention."""
