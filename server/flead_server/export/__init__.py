"""From a checkpoint to a model folder that opens without FLEAD."""
