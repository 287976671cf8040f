"""A graph as steps on buffers: immutable data without addresses, and the lowering that backends share."""
