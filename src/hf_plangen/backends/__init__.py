"""The engines that write candidate sentences for the sentence decoder."""
