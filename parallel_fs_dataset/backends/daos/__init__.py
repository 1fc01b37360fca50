"""DAOS containers, through libdfs or through pydaos."""
