package connect

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (s settings) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if enabled := list(s["ssl.enabled.protocols"]); len(enabled) > 0 {
		switch v12, v13 := slices.Contains(enabled, "TLSv1.2"), slices.Contains(enabled, "TLSv1.3"); {
		case !v12 && !v13:
			return nil, fmt.Errorf("%s is not supported; add TLSv1.2 or TLSv1.3", s.show("ssl.enabled.protocols"))
		case !v12:
			config.MinVersion = tls.VersionTLS13
		case !v13:
			config.MaxVersion = tls.VersionTLS12
		}
	}
	var err error
	if config.RootCAs, err = s.roots(); err != nil {
		return nil, err
	}
	if config.Certificates, err = s.identity(); err != nil {
		return nil, err
	}
	const hostCheck = "ssl.endpoint.identification.algorithm"
	switch algorithm, set := s[hostCheck]; {
	case !set || strings.EqualFold(algorithm, "https"):
	case algorithm == "":
		// Go has one switch for the name and the chain, so the chain is checked here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, config.RootCAs)
		}
	default:
		return nil, fmt.Errorf("%s is unknown; use https, or nothing after the = to skip the check of host names", s.show(hostCheck))
	}
	return config, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: pool(chain[1:])}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func pool(certs []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, cert := range certs {
		p.AddCert(cert)
	}
	return p
}

// roots returns the trusted certificates, or nil for the system's.
func (s settings) roots() (*x509.CertPool, error) {
	st, source, err := s.store("ssl.truststore", s["ssl.truststore.certificates"])
	if st == nil {
		return nil, err
	}
	certs, err := st.trusted()
	if err == nil && len(certs) == 0 {
		err = errNoCertificate
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return pool(certs), nil
}

// identity returns the client's certificate, if it has one.
func (s settings) identity() ([]tls.Certificate, error) {
	st, source, err := s.store("ssl.keystore", strings.TrimSpace(s["ssl.keystore.key"]+"\n"+s["ssl.keystore.certificate.chain"]))
	if st == nil {
		return nil, err
	}
	key, certs, err := st.key(s["ssl.key.password"])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	identity, err := chainOf(key, certs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return []tls.Certificate{identity}, nil
}

// chainOf picks the key's certificate and its issuers out of certs. Stores also
// hold other certificates, in any order.
func chainOf(key crypto.PrivateKey, certs []*x509.Certificate) (tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return tls.Certificate{}, errors.New("its key cannot sign; use an RSA, EC or Ed25519 key")
	}
	i := slices.IndexFunc(certs, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if i < 0 {
		return tls.Certificate{}, errors.New("it has no certificate for its private key; add the one that was issued for it")
	}
	identity := tls.Certificate{PrivateKey: key}
	for i >= 0 {
		cert := certs[i]
		identity.Certificate = append(identity.Certificate, cert.Raw)
		certs = slices.DeleteFunc(certs, cert.Equal)
		i = slices.IndexFunc(certs, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, cert.RawIssuer) })
	}
	return identity, nil
}
