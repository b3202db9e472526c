package admin

import (
	"fmt"
	"strings"
)

// VendorTiering reports whether a topic config turns on the tiered storage of
// Confluent or Redpanda. Apache Kafka's own is remote.storage.enable.
func VendorTiering(key, value string) bool {
	switch value = strings.ToLower(strings.TrimSpace(value)); key {
	case "confluent.tier.enable", "redpanda.remote.write":
		return value == "true"
	case "redpanda.storage.mode":
		return strings.HasPrefix(value, "tiered") || value == "cloud"
	}
	return false
}

// CheckCut refuses to cut the retention of a topic with these configs if it uses
// a vendor's tiered storage. There retention.* deletes remote history too, and
// local.retention.* has no effect.
func CheckCut(topic string, configs []ConfigEntry) error {
	for _, e := range configs {
		if VendorTiering(e.Key, e.Value) {
			return fmt.Errorf("%w: topic %q has %s=%s, so a retention cut would delete its tiered history; plan without a cut",
				ErrUnsupported, topic, e.Key, e.Value)
		}
	}
	return nil
}
