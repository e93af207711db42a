"""The examples of Chen, Ren and Wang. Run each as `python -m validation.paper.NAME`."""
