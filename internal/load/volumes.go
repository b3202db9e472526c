package load

import (
	"strings"

	"github.com/kmove/kmove/plan"
)

// sizeVolumes gives each log dir without a Total the size of the volume that is
// mounted nearest above it, and reports whether there was such a dir.
func sizeVolumes(c plan.Cluster, volumes map[int32]map[string]plan.Bytes) (changed bool) {
	for _, b := range c.Brokers {
		first := map[string]*plan.LogDir{}
		for i := range b.LogDirs {
			dir := &b.LogDirs[i]
			mount, ok := mountOf(dir.Path, volumes[b.ID])
			if dir.Total.Known || dir.Offline || !ok {
				continue
			}
			dir.Total, changed = plan.Known(volumes[b.ID][mount]), true
			if other := first[mount]; other != nil {
				other.Volume, dir.Volume = other.Path, other.Path
			} else {
				first[mount] = dir
			}
		}
	}
	return changed
}

func mountOf(dir string, volumes map[string]plan.Bytes) (mount string, ok bool) {
	for point := range volumes {
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(point, "/")+"/") && (!ok || point > mount) {
			mount, ok = point, true
		}
	}
	return mount, ok && volumes[mount] > 0
}
