package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
)

// Groups implements [admin.LoadReader].
func (d *Driver) Groups(ctx context.Context) ([]admin.Group, error) {
	view, err := d.Topics(ctx, nil)
	if err != nil {
		return nil, err
	}
	lists, errs := make([][]admin.Group, len(view.Live)), make([]error, len(view.Live))
	scatter(len(view.Live), func(i int) int32 { return view.Live[i] }, func(broker int32, indexes []int) {
		lists[indexes[0]], errs[indexes[0]] = d.groupsOn(ctx, broker)
	})
	groups := slices.Concat(lists...)
	slices.SortFunc(groups, func(a, b admin.Group) int { return cmp.Compare(a.Name, b.Name) })
	// While a coordinator moves, two brokers may list its groups.
	return slices.CompactFunc(groups, func(a, b admin.Group) bool { return a.Name == b.Name }), errors.Join(errs...)
}

func (d *Driver) groupsOn(ctx context.Context, broker int32) ([]admin.Group, error) {
	resp, err := ask[*kmsg.ListGroupsResponse](ctx, d, broker, kmsg.NewPtrListGroupsRequest(), consensus)
	if err != nil {
		return nil, err
	}
	var groups []admin.Group
	for _, g := range resp.Groups {
		if g.ProtocolType == "connect" {
			continue // Kafka Connect's workers, which commit nothing
		}
		groups = append(groups, admin.Group{
			Name: g.Group, Coordinator: broker, Share: g.ProtocolType == "share",
			Empty: g.GroupState == "Empty" || g.GroupState == "Dead", Standalone: g.ProtocolType == "",
		})
	}
	return groups, failure(resp.ErrorCode, nil, describeCluster)
}

// Positions implements [admin.LoadReader].
func (d *Driver) Positions(ctx context.Context, groups []admin.Group) []admin.Positions {
	out := make([]admin.Positions, len(groups))
	scatter(len(groups), func(i int) int32 { return groups[i].Coordinator }, func(broker int32, indexes []int) {
		var consumers, shares []string
		for _, i := range indexes {
			if groups[i].Share {
				shares = append(shares, groups[i].Name)
			} else {
				consumers = append(consumers, groups[i].Name)
			}
		}
		found := positions{}
		consumersErr, sharesErr := d.committed(ctx, broker, consumers, found), d.shareStarts(ctx, broker, shares, found)
		for _, i := range indexes {
			switch p := found[groups[i].Name]; {
			case p != nil:
				out[i] = *p
			case groups[i].Share:
				out[i].Err = cmp.Or(sharesErr, errLeftOut)
			default:
				out[i].Err = cmp.Or(consumersErr, errLeftOut)
			}
		}
	})
	return out
}

// positions collects a coordinator's answers, by group.
type positions map[string]*admin.Positions

// answered notes the code that a group, or one of its partitions, was answered with.
func (found positions) answered(group string, code int16) {
	if found[group] == nil {
		found[group] = &admin.Positions{}
	}
	switch err := kerr.ErrorForCode(code); {
	case err == nil, errors.Is(err, kerr.GroupIDNotFound):
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.TopicAuthorizationFailed):
		// The topic is gone or hidden, so no snapshot has it either.
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		found[group].Err = fmt.Errorf("%w: grant this principal the ACL Describe on group %q (%w)", admin.ErrDenied, group, err)
	default:
		found[group].Err = unanswered(fmt.Sprintf("the coordinator of group %q", group), "try again once it has one", err)
	}
}

func (found positions) add(group, topic string, partition int32, offset int64, code int16) {
	if code != 0 {
		found.answered(group, code)
	} else if p := found[group]; offset >= 0 {
		p.Offsets = append(p.Offsets, admin.Position{Partition: partitionID(topic, partition), Offset: offset})
	}
}

// offsetFetchByName stays below version 10, whose replies name topics only by id.
type offsetFetchByName struct{ *kmsg.OffsetFetchRequest }

func (offsetFetchByName) MaxVersion() int16 { return 9 }

// committed reads the offsets of consumer groups. Before Kafka 3.0 a request
// holds a single group, so the first is also named in the old way.
func (d *Driver) committed(ctx context.Context, broker int32, groups []string, found positions) error {
	for batch := len(groups); len(groups) > 0; groups, batch = groups[1:], 1 {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Group = groups[0]
		for _, name := range groups[:batch] {
			g := kmsg.NewOffsetFetchRequestGroup()
			g.Group = name
			req.Groups = append(req.Groups, g)
		}
		resp, err := ask[*kmsg.OffsetFetchResponse](ctx, d, broker, offsetFetchByName{req}, sized(consensus, batch))
		if err != nil {
			return err
		}
		if resp.Version >= 8 {
			for _, g := range resp.Groups {
				found.answered(g.Group, g.ErrorCode)
				for _, t := range g.Topics {
					for _, p := range t.Partitions {
						found.add(g.Group, t.Topic, p.Partition, p.Offset, p.ErrorCode)
					}
				}
			}
			return nil
		}
		found.answered(req.Group, resp.ErrorCode)
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				found.add(req.Group, t.Topic, p.Partition, p.Offset, p.ErrorCode)
			}
		}
	}
	return nil
}

// shareStarts reads the start offsets of share groups (KIP-932).
func (d *Driver) shareStarts(ctx context.Context, broker int32, groups []string, found positions) error {
	if len(groups) == 0 {
		return nil
	}
	req := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	for _, name := range groups {
		req.Groups = append(req.Groups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: name})
	}
	resp, err := ask[*kmsg.DescribeShareGroupOffsetsResponse](ctx, d, broker, req, sized(consensus, len(groups)))
	if err != nil {
		return err
	}
	for _, g := range resp.Groups {
		found.answered(g.GroupID, g.ErrorCode)
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				found.add(g.GroupID, t.Topic, p.Partition, p.StartOffset, p.ErrorCode)
			}
		}
	}
	return nil
}
