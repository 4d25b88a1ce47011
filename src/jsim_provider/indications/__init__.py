"""CIM indications: filters, destinations and subscriptions, on the engine's delivery."""
