"""What runs inside gdb and lldb. Their Python is not ours, so only its own library is at hand."""
