"""`kernel.check`: finds races and unwritten memory, and measures how a kernel uses memory."""
