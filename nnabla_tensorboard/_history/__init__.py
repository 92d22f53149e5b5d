"""What a directory holds, what a new attempt replaces there, and `read_run`. Nothing else keeps rules for that."""
