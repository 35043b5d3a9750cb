"""Protocol rules as plain functions over bytes and values, shared by client and server. No I/O."""
