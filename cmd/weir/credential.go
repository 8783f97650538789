package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"weir/node/api/client"
)

// credentialFlags choose the kind of a new credential.
type credentialFlags struct {
	secret, password, certificate, enrol bool
	csr, issuer, tokenKey, out           string
	validSeconds                         float64
}

func (k *credentialFlags) defineValid(cmd *cobra.Command, fallback string) {
	define(cmd.Flags(), &k.validSeconds, "valid", "", parseLifetime, "the `DURATION` for which the credential is good (default: "+fallback+")")
}

func defineCredential(cmd *cobra.Command) *credentialFlags {
	k, f := new(credentialFlags), cmd.Flags()
	f.SortFlags = false
	f.BoolVar(&k.secret, "secret", false, "generate a password, which is the default")
	f.BoolVar(&k.password, "password-stdin", false, "read a password of your choice from standard input, unseen at a terminal")
	f.BoolVar(&k.certificate, "certificate", false, "generate a key and a client certificate, as NAME.key and NAME.crt")
	define(f, &k.csr, "csr", "", parseName, "sign the certificate request in this `FILE`, as NAME.crt")
	define(f, &k.issuer, "issuer", "", parseName, "accept certificates for the device's name from the issuer with this `NAME`")
	define(f, &k.tokenKey, "token-key", "", parseName, "accept tokens that the device signs, by the public key in this `FILE`")
	f.BoolVar(&k.enrol, "enrol", false, "print a one-time code that the device trades for a certificate")
	cmd.MarkFlagsMutuallyExclusive("secret", "password-stdin", "certificate", "csr", "issuer", "token-key", "enrol")
	f.StringVar(&k.out, "out", "", "the `DIR` for NAME.key and NAME.crt (default: this one, or no files with --json)")
	k.defineValid(cmd, "for ever, except for a code")
	return k
}

func (k *credentialFlags) request(ctx context.Context) (r client.NewCredential, err error) {
	switch r.ValidSeconds = k.validSeconds; {
	case k.secret:
		r.Kind = client.CredentialSecret
	case k.password:
		r.Kind = client.CredentialPassword
		r.Password, err = readSecret(ctx, "password")
	case k.certificate:
		r.Kind = client.CredentialCertificate
	case k.csr != "":
		r.Kind = client.CredentialCertificate
		r.CSR, err = readPEM(k.csr, "CERTIFICATE REQUEST")
	case k.issuer != "":
		r.Kind, r.Issuer = client.CredentialIssuer, k.issuer
	case k.tokenKey != "":
		r.Kind = client.CredentialTokenKey
		r.PublicKey, err = readPEM(k.tokenKey, "PUBLIC KEY")
	case k.enrol:
		r.Kind = client.CredentialCode
	}
	if k.out != "" && r.Kind != client.CredentialCertificate {
		return r, usagef("--out is for --certificate and --csr")
	}
	return r, err
}

type issuing func(ctx context.Context, c *client.Client, name string, credential client.NewCredential) (client.Device, error)

// issues makes cmd a command that gives a device a credential, and hands that over.
func (k *credentialFlags) issues(t *target, cmd *cobra.Command, issue issuing) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.Args, cmd.RunE = takes("NAME"), t.run(func(ctx context.Context, c *client.Client, args []string) error {
		request, err := k.request(ctx)
		if err != nil {
			return err
		}
		var files certificateFiles
		if request.Kind == client.CredentialCertificate && (k.out != "" || !*asJSON) {
			if err := files.create(k.out, args[0], k.certificate); err != nil {
				return errors.Join(err, files.finish(client.Issued{}))
			}
		}
		device, err := issue(ctx, c, args[0], request)
		if saveErr := files.finish(device.Issued); err != nil {
			return errors.Join(err, saveErr)
		} else if saveErr != nil {
			return fmt.Errorf("cannot save the new certificate: %w\nget another with `weir device rotate %s --site %s --certificate`", saveErr, device.Username, device.Site)
		}
		if files.key.File != nil {
			device.Key = ""
		}
		if err := show(*asJSON, device, files.describe); err != nil {
			return fmt.Errorf("%s has its new credential, but that cannot be shown: %w\nget another with `weir device rotate %[1]s --site %[3]s`", device.Username, err, device.Site)
		}
		return nil
	})
	return cmd
}

func addCredential(ctx context.Context, c *client.Client, name string, credential client.NewCredential) (client.Device, error) {
	return c.AddCredential(ctx, name, credential)
}

func newDeviceCredential(t *target) *cobra.Command {
	add := &cobra.Command{Use: "add NAME", Short: "Give a device one more credential"}
	remove := &cobra.Command{Use: "remove NAME ID", Short: "End a credential, and the connections that logged in with it"}
	return group("credential", "Add and remove a device's single credentials", defineCredential(add).issues(t, add, addCredential),
		prints(t, remove, describeDevice, func(ctx context.Context, c *client.Client, args []string) (client.Device, error) {
			return c.RemoveCredential(ctx, args[0], args[1])
		}))
}

func newDeviceEnrol(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "enrol NAME", Aliases: []string{"enroll"}, Short: "Print a one-time code that a device trades for a certificate"}
	k := &credentialFlags{enrol: true}
	k.defineValid(cmd, "7d")
	return k.issues(t, cmd, addCredential)
}

func newDeviceRotate(t *target) *cobra.Command {
	var rotation client.Rotation
	cmd := &cobra.Command{Use: "rotate NAME", Short: "Give a device a new credential, and end its others after an overlap"}
	cmd.Long = cmd.Short + ".\nFor a device that has no password, name the kind of credential."
	define(cmd.Flags(), &rotation.OverlapSeconds, "overlap", "", optional(parseSeconds), "the `DURATION` for which the others stay good; 0 ends them now (default: 24h)")
	return defineCredential(cmd).issues(t, cmd, func(ctx context.Context, c *client.Client, name string, credential client.NewCredential) (client.Device, error) {
		rotation.Credential = credential
		return c.Rotate(ctx, name, rotation)
	})
}

func newDeviceToken(t *target) *cobra.Command {
	var request client.NewSignedToken
	cmd := &cobra.Command{Use: "token NAME", Short: "Print a signed token, which a device uses as its password until it expires"}
	define(cmd.Flags(), &request.ValidSeconds, "valid", "", parseLifetime, "the `DURATION` for which it is good (default: 24h)")
	return prints(t, cmd, func(t *table, d client.Device) {
		t.row(d.Password)
		note("it is the password of %s until %s", d.Username, date(d.Expires))
	}, func(ctx context.Context, c *client.Client, args []string) (client.Device, error) {
		return c.SignToken(ctx, args[0], request)
	})
}
