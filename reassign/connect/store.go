package connect

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// store is a key store or a trust store in one of Java's formats.
type store interface {
	trusted() ([]*x509.Certificate, error)
	// key returns the private key, and certificates among which is its chain.
	key(password string) (crypto.PrivateKey, []*x509.Certificate, error)
}

var (
	errNoCertificate = errors.New("it holds no certificate; add that of the brokers' authority")
	errNoKey         = errors.New("it holds no private key; is it the trust store?")
	errKeyPassword   = errors.New("its private key cannot be decrypted; check ssl.key.password")
)

// store opens the store whose settings begin with prefix, and describes it for
// errors. It returns nil if there is none, or with an error.
func (s settings) store(prefix, inline string) (st store, source string, err error) {
	if !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(s[prefix+".type"])) {
		return nil, "", fmt.Errorf("%s is not supported; use JKS, PKCS12 or PEM", s.show(prefix+".type"))
	}
	location := prefix + ".location"
	switch {
	case s[location] == "" && inline == "":
		return nil, "", nil
	case s[location] == "":
		return pemStore(inline), "the PEM text of " + prefix, nil
	case inline != "":
		return nil, "", fmt.Errorf("%s is given both as a location and as PEM text; remove one", prefix)
	}
	source = s.show(location)
	data, err := readFile(s[location])
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", source, err)
	}
	// The content decides, because Java too reads JKS and PKCS12 under either name.
	secret := storePassword{prefix + ".password", s[prefix+".password"]}
	switch {
	case bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}):
		return jksStore{data, secret}, source, nil
	case pemBlock.Match(data):
		return pemStore(data), source, nil
	}
	return pkcs12Store{data, secret}, source, nil
}

type storePassword struct{ setting, value string }

func (p storePassword) wrong() error {
	return fmt.Errorf("it cannot be opened; check %s", p.setting)
}

type pemStore string

// pemBlock is looser than encoding/pem: a value continued over several lines of
// a properties file has lost its line breaks.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

// blocks returns the contents of the blocks whose label ends in suffix.
func (p pemStore) blocks(suffix string) ([][]byte, error) {
	var blocks [][]byte
	matches := pemBlock.FindAllStringSubmatch(string(p), -1)
	if len(matches) != strings.Count(string(p), "-----BEGIN ") {
		return nil, errors.New("a PEM block has no END line; in a properties file, end each of its other lines with a backslash")
	}
	for _, m := range matches {
		if !strings.HasSuffix(m[1], suffix) {
			continue
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(m[2]), ""))
		if err != nil {
			return nil, fmt.Errorf("a %s block is damaged, or encrypted in OpenSSL's old way; convert keys with openssl pkcs8 -topk8", suffix)
		}
		blocks = append(blocks, der)
	}
	return blocks, nil
}

func (p pemStore) trusted() ([]*x509.Certificate, error) {
	blocks, err := p.blocks("CERTIFICATE")
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificates(slices.Concat(blocks...))
}

func (p pemStore) key(password string) (crypto.PrivateKey, []*x509.Certificate, error) {
	blocks, err := p.blocks("PRIVATE KEY")
	if err != nil {
		return nil, nil, err
	}
	if len(blocks) == 0 {
		return nil, nil, errNoKey
	}
	var key crypto.PrivateKey
	if strings.Contains(string(p), "-----BEGIN ENCRYPTED ") {
		key, err = decryptKey(blocks[0], password)
	} else {
		key, err = parseKey(blocks[0])
	}
	if err != nil {
		return nil, nil, err
	}
	certs, err := p.trusted()
	return key, certs, err
}

// pbes2 identifies the encryption scheme of RFC 8018.
var pbes2 = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}

func decryptKey(der []byte, password string) (crypto.PrivateKey, error) {
	var encrypted struct{ Scheme pkix.AlgorithmIdentifier }
	if _, err := asn1.Unmarshal(der, &encrypted); err != nil {
		return nil, errors.New("its encrypted private key is damaged")
	}
	if !encrypted.Scheme.Algorithm.Equal(pbes2) {
		return nil, errors.New("its private key is encrypted with a scheme older than PBES2, such as PBE-SHA1-3DES, which is not supported; " +
			"convert it with: openssl pkcs8 -topk8 -v2 aes256 -in OLD -out NEW")
	}
	if password == "" {
		return nil, errKeyPassword
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("its private key is damaged, or is not an RSA, EC or Ed25519 key")
}

type pkcs12Store struct {
	data     []byte
	password storePassword
}

func (p pkcs12Store) trusted() ([]*x509.Certificate, error) {
	certs, err := pkcs12.DecodeTrustStore(p.data, p.password.value)
	if err == nil {
		return certs, nil
	}
	// One file often serves as both stores.
	if _, certs, err := p.key(""); err == nil {
		return certs, nil
	}
	return nil, p.explain(err)
}

func (p pkcs12Store) key(string) (crypto.PrivateKey, []*x509.Certificate, error) {
	key, first, rest, err := pkcs12.DecodeChain(p.data, p.password.value)
	if err != nil {
		return nil, nil, p.explain(err)
	}
	return key, append(rest, first), nil
}

func (p pkcs12Store) explain(err error) error {
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return p.password.wrong()
	case errors.Is(err, pkcs12.ErrDecryption):
		return errors.New("its private key has a password of its own, which is not supported for PKCS12; give it the store's")
	}
	return fmt.Errorf("it is not JKS, PEM or a usable PKCS12 store: %w", err)
}

type jksStore struct {
	data     []byte
	password storePassword
}

func (j jksStore) load() (keystore.KeyStore, error) {
	ks := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	switch err := ks.Load(bytes.NewReader(j.data), []byte(j.password.value)); {
	case err == nil:
	case !strings.Contains(err.Error(), "invalid digest"):
		return ks, fmt.Errorf("it is a damaged JKS store: %w", err)
	case j.password.value != "": // without a password Java too skips the integrity check
		return ks, j.password.wrong()
	}
	return ks, nil
}

func (j jksStore) trusted() ([]*x509.Certificate, error) {
	ks, err := j.load()
	if err != nil {
		return nil, err
	}
	var certs []keystore.Certificate
	for _, alias := range ks.Aliases() {
		if entry, err := ks.GetTrustedCertificateEntry(alias); err == nil {
			certs = append(certs, entry.Certificate)
		} else if chain, _ := ks.GetPrivateKeyEntryCertificateChain(alias); len(chain) > 0 {
			certs = append(certs, chain[0])
		}
	}
	return parseJKSCertificates(certs)
}

func (j jksStore) key(password string) (crypto.PrivateKey, []*x509.Certificate, error) {
	ks, err := j.load()
	if err != nil {
		return nil, nil, err
	}
	aliases := ks.Aliases()
	i := slices.IndexFunc(aliases, ks.IsPrivateKeyEntry)
	if i < 0 {
		return nil, nil, errNoKey
	}
	entry, err := ks.GetPrivateKeyEntry(aliases[i], []byte(cmp.Or(password, j.password.value)))
	if err != nil {
		return nil, nil, errKeyPassword
	}
	key, err := parseKey(entry.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	certs, err := parseJKSCertificates(entry.CertificateChain)
	return key, certs, err
}

func parseJKSCertificates(certs []keystore.Certificate) ([]*x509.Certificate, error) {
	var der []byte
	for _, cert := range certs {
		der = append(der, cert.Content...)
	}
	return x509.ParseCertificates(der)
}
