"""Terminal text, tables and plots for the commands."""
