"""The LightningModule, and BC, DART and DAgger."""
