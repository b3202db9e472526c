package plan

import (
	"cmp"

	"github.com/kmove/kmove/internal/rules"
)

// diskUse is what a plan does to one broker's disks.
type diskUse struct {
	// after is the broker's disks once the plan has run, without the stranded replicas.
	after *rules.Disks
	// arriving holds the sizes of the new replicas whose dir the plan leaves open,
	// and stranded those of them that fit on no disk, the largest first.
	arriving, stranded []int64
	// unsized says that a new replica has no size.
	unsized bool
}

// diskUse returns, by id, the brokers with known disks whose replicas p changes.
// The book must have c's replicas counted.
func (p Plan) diskUse(c Cluster, book *rules.Book, ceiling float64) map[int32]*diskUse {
	uses, ignored := map[int32]*diskUse{}, &diskUse{after: rules.NewDisks(nil, 0)}
	of := func(id int32) *diskUse {
		if uses[id] == nil {
			if !book.Disks(id).Sized() {
				ignored.arriving = nil
				return ignored
			}
			uses[id] = &diskUse{after: book.Disks(id).Under(ceiling)}
		}
		return uses[id]
	}
	for i, at := range p.locate(c) {
		if at < 0 {
			continue
		}
		ch, part := &p.Changes[i], &c.Partitions[at]
		now, size := part.To(), int64(ch.Size.Or(part.Size.Value))
		moves := func(id int32) bool { return ch.To.Dir(id) != "" && ch.To.Dir(id) != part.finalDir(id) }
		for _, id := range now.Replicas {
			if !ch.To.Has(id) || moves(id) {
				of(id).after.Remove(part.finalDir(id), int64(part.Size.Value))
			}
		}
		for _, id := range ch.To.Replicas {
			if now.Has(id) && !moves(id) {
				continue
			}
			use := of(id)
			if dir := cmp.Or(ch.To.Dir(id), part.finalDir(id)); dir != "" {
				use.after.Add(dir, size)
			} else {
				use.arriving = append(use.arriving, size)
			}
			use.unsized = use.unsized || !ch.Size.Known && !part.Size.Known
		}
	}
	for _, use := range uses {
		_, stranded := use.after.Pack(use.arriving)
		for _, i := range stranded {
			use.stranded = append(use.stranded, use.arriving[i])
		}
	}
	return uses
}
