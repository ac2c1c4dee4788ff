"""Names of release 0.1.0 that the code no longer uses. `ppm.compat` leads their old paths here."""
