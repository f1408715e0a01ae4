"""Where each task's items stand in a table, and how a row's cells become one."""
