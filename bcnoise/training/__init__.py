"""Training collects episodes by BC, DART or DAgger, and fits an imitator to them with a LightningModule."""
